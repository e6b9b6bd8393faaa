"""What a recipe does to an image's size. The converter does it, and `to_original` undoes it."""

from packtool.images import geometry
from packtool.kernel.canvas import Placement, Size, center_offset
from packtool.pack import Recipe


def placement_for(recipe: Recipe, height: int, width: int) -> tuple[Placement, Size]:
    """Where a decoded image lands, and the size that is stored.

    It is worked out in cells of the recipe's grid, which are the pixels of a sample's smallest image, so that all the
    roles stay aligned. What is less than a cell is cut off the bottom and the right.
    """
    grid = recipe.grid
    placed = canvas = cells = height // grid, width // grid
    if recipe.resize and not (recipe.shrink_only and min(cells) <= recipe.resize // grid):
        placed = canvas = geometry.short_side_size(*cells, recipe.resize // grid)
    if recipe.size:
        canvas = recipe.size[0] // grid, recipe.size[1] // grid
        placed = geometry.contained_size(*cells, canvas) if recipe.fit == "pad" else canvas
    if recipe.crop:
        canvas = recipe.crop // grid, recipe.crop // grid
    top, left = center_offset(placed[0], canvas[0]), center_offset(placed[1], canvas[1])
    sides = [grid * side for side in (*cells, *placed, top, left)]
    return Placement(height, width, 0, 0, *sides), (grid * canvas[0], grid * canvas[1])
