"""A 2-D convolution with channels last, of any window, stride and zero padding.

Try it: muntin run examples/convolution.py x=random:f32[1,56,56,32] w=random:f32[3,3,32,64]
"""

import muntin as mt

BATCH, HEIGHT, WIDTH, CHANNELS = mt.dims("BATCH", "HEIGHT", "WIDTH", "CHANNELS")
TALL, WIDE, FILTERS = mt.dims("TALL", "WIDE", "FILTERS")
PIXELS = 6


@mt.kernel
def pack_kernel(w: mt.Tensor, panels: mt.Tensor) -> None:
    # A panel is the weights of a few filters, in the order that they are read.
    (i, j, panel), filters = mt.block_idx, panels.shape[4]
    for c in range(CHANNELS):
        mine = w[i, j, c, panel * filters : (panel + 1) * filters]
        panels[panel, i, j, c, :] = mine.load(fill=0.0)


@mt.kernel
def convolution_kernel(
    x: mt.Tensor, panels: mt.Tensor, y: mt.Tensor, stride: int, padding: int
) -> None:
    # A block makes PIXELS of the result for one panel, in registers. They may span rows and images.
    first, panel, filters = mt.block_idx.x * PIXELS, mt.block_idx.y, panels.shape[4]
    _, rows, columns, _ = y.shape

    def under(pixel: int, i: int, j: int) -> mt.Tensor:
        # The slices may hang over any edge. What they read there is the zero padding.
        line, column = divmod(pixel, columns)
        image, row = divmod(line, rows)
        top, left = row * stride - padding + i, column * stride - padding + j
        return x[min(image, BATCH - 1), top : top + 1, left : left + 1, :]

    tile = mt.zeros((PIXELS, filters), mt.f32)
    for i in range(TALL):
        for j in range(WIDE):
            inputs = [under(first + p, i, j) for p in mt.range_constexpr(PIXELS)]
            for c in range(CHANNELS):
                some = mt.concatenate([each[:, :, c].load(fill=0.0) for each in inputs])
                tile += some * panels[panel, i, j, c, :].load()
    results = y.flatten(0, 2)
    results[first : first + PIXELS, panel * filters : (panel + 1) * filters] = tile


@mt.jit
def convolution(
    x: mt.Tensor[mt.f32, (BATCH, HEIGHT, WIDTH, CHANNELS)],
    w: mt.Tensor[mt.f32, (TALL, WIDE, CHANNELS, FILTERS)],
    stride: mt.Constexpr = 1,
    padding: mt.Constexpr = 0,
) -> mt.Tensor:
    rows = (HEIGHT + 2 * padding - TALL) // stride + 1
    columns = (WIDTH + 2 * padding - WIDE) // stride + 1
    y = mt.empty((BATCH, rows, columns, FILTERS), mt.f32)

    def launch(filters: int) -> None:
        count = mt.ceil_div(FILTERS, filters)
        panels = mt.empty((count, TALL, WIDE, CHANNELS, filters), mt.f32)
        pack_kernel(w, panels).launch(grid=(TALL, WIDE, count))
        grid = (mt.ceil_div(BATCH * rows * columns, PIXELS), count)
        convolution_kernel(x, panels, y, stride, padding).launch(grid=grid)

    if mt.target.kind != "cpu":
        launch(8)
    elif mt.target.vector_bits < 512:
        launch(16)
    elif mt.specialize(FILTERS <= 32):
        launch(32)
    else:
        launch(64)
    return y
