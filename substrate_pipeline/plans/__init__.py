"""What is particular to PlanExe's plans: their quantities, formulas, gates and claims."""
