"""Which point that meets a goal is the cheapest?"""
