"""The profile of PlanExe's plans, and everything that depends on their layout."""
