"""Operations for kernels only, where Numba's own are slow to run or to compile."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


def _copy_record(typing: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, records: Any) -> None:
        size = context.get_constant(numba.intp, target.size)
        cgutils.raw_memmove(builder, records[0], records[1], size, 1)

    return (numba.void(target, source), generate) if target == source else None


def _flat_view(typing: Any, array: Any, dtype: Any) -> Any:
    flat = numba.types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        view = context.make_array(flat)(context, builder)
        size = source.itemsize.type(context.get_abi_sizeof(context.get_data_type(flat.dtype)))
        count = builder.udiv(builder.mul(source.nitems, source.itemsize), size)
        data = builder.bitcast(source.data, view.data.type)
        populate_array(view, data, [count], [size], size, source.meminfo)
        return impl_ret_borrowed(context, builder, flat, view._getvalue())

    return (flat(array, dtype), generate) if array.layout == "C" else None


# copy_record(target, source). Numba's own assignment copies byte by byte.
copy_record: Callable[[Any, Any], None] = cast(Any, intrinsic(_copy_record))
# flat_view(array, dtype) is `array.ravel().view(dtype)`, whose checks take a second to compile.
flat_view: Callable[[np.ndarray, Any], Any] = cast(Any, intrinsic(_flat_view))
# The position of an integer's lowest set bit.
trailing_zeros: Callable[[int], int] = cast(Any, numbers.trailing_zeros)
