"""A build: the plan, the task, and the executor that only schedules."""
