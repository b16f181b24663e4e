"""jaxtyping's names, for the annotations that give arrays their shapes.

Only type checkers evaluate those annotations, and importing jaxtyping would add a tenth to the
time of a small `predict`. At run time the names are therefore placeholders.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxtyping import Array as Array
    from jaxtyping import ArrayLike as ArrayLike
    from jaxtyping import Bool as Bool
    from jaxtyping import Float as Float
    from jaxtyping import Int as Int
    from jaxtyping import PRNGKeyArray as PRNGKeyArray
    from jaxtyping import PyTree as PyTree
    from jaxtyping import Shaped as Shaped
    from jaxtyping import UInt8 as UInt8
    from jaxtyping import UInt32 as UInt32
    from jaxtyping import UInt64 as UInt64
else:
    Array = ArrayLike = PRNGKeyArray = PyTree = Any
    Bool = Float = Int = Shaped = UInt8 = UInt32 = UInt64 = Any
