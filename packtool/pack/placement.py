"""What a recipe does to an image's size. The converter does it, and `to_original` undoes it."""

from packtool.images import geometry
from packtool.kernel.canvas import Placement, Size, center_offset
from packtool.pack import Recipe


def placement_for(recipe: Recipe, height: int, width: int) -> tuple[Placement, Size]:
    """Where a decoded image lands, and the size that is stored."""
    placed = canvas = height, width
    if recipe.resize and not (recipe.shrink_only and min(height, width) <= recipe.resize):
        placed = canvas = geometry.short_side_size(height, width, recipe.resize)
    if recipe.size:
        canvas = recipe.size
        placed = geometry.contained_size(height, width, canvas) if recipe.fit == "pad" else canvas
    if recipe.crop:
        canvas = recipe.crop, recipe.crop
    top, left = center_offset(placed[0], canvas[0]), center_offset(placed[1], canvas[1])
    return Placement(height, width, 0, 0, height, width, *placed, top, left), canvas
