"""The Evaluator gathers a pass of predictions, and has the targets score it."""
