"""The plan lane: what each version of a plan lost or changed. Other packages import from `api`."""
