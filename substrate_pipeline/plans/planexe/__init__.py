"""Reading the four files of a PlanExe plan."""
