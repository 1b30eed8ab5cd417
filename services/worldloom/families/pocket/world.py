"""The facts of pocket's world that serving and training must agree on."""

HEIGHT, WIDTH = 64, 128
CHUNK_LENGTH = 4
PANORAMA_WIDTH = 512  # pixels in a full turn
# Pixels that the view moves in a latent frame. A turn is exactly one token, which a small transformer learns quickly.
YAW_PIXELS, PITCH_PIXELS = 16, 4
YAW_SPEED = 360 * YAW_PIXELS / PANORAMA_WIDTH
PITCH_SPEED = 360 * PITCH_PIXELS / PANORAMA_WIDTH
MAX_PITCH = 3 * PITCH_SPEED
FIELD_OF_VIEW = 360 * WIDTH / PANORAMA_WIDTH

WEATHERS = ("day", "sunset", "night", "fog", "rain", "snow")
COLOURS = ("red", "blue", "yellow", "purple")  # of the character's coat and of the balloons
