"""What `substrate run`, `substrate ui` and `substrate worker` need to start Dagster."""
