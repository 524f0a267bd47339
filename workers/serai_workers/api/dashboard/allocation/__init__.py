"""An allocation's page."""
