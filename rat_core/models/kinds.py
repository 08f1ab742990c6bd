"""The kinds of model that a file can hold. Importing this needs no PyTorch."""

ASSOCIATOR = "associator"
ASSOCIATOR_3D = "associator-3d"
RAM = "ram"
APPEARANCE = "appearance"
UEANET = "ueanet"
UEANET_BRANCH = "ueanet-association"

# The layouts of the networks that read pixels. The others' come from the code that feeds them.
APPEARANCE_LAYOUT = {"crops": "red, green and blue from 0 to 1"}
UEANET_LAYOUT = {
    "images": "red, green and blue from 0 to 1, fitted into the top left corner",
    "shapes": ["x offset / width", "y offset / height", "log width", "log height"],  # in cells
}
