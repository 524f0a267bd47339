"""How large a job's JSON may be. HCL has its own limits, and `serai.validation.limits` has those on counts."""

MAX_FILE_BYTES = 4 * 2**20
# Commas and opening brackets: what the time and memory to read a document grow with.
MAX_JSON_ITEMS = 200_000
# The wire form adds a position for each value.
MAX_WIRE_BYTES = 4 * MAX_FILE_BYTES
MAX_WIRE_ITEMS = 4 * MAX_JSON_ITEMS
