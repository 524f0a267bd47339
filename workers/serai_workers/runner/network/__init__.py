"""A network namespace for each allocation, joined to the outside by CNI plugins."""
