"""Does this box hold a point that meets a goal?"""
