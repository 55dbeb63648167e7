"""The public methods of TreeExplainer, by topic. Each checks its options, and calls the runner."""
