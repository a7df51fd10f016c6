"""Delivery of alerts to outside services. The pipeline decides which changes deserve one."""
