"""What both ends of a connection must agree on."""

from worldloom.inputs.limits import MAX_IMAGE_BYTES

ERROR_DOMAIN = "worldloom"
MAX_MESSAGE_BYTES = MAX_IMAGE_BYTES + 2**20
# The server takes a keepalive ping this often, also from a connection without calls.
MIN_PING_SECONDS = 5
