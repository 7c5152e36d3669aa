"""Memref types and descriptors. MLIR's own tools are the reference."""

import ctypes
import re
import shutil
import subprocess

import muntin as mt
import numpy as np
import pytest

SOURCE_TYPE = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
RESULT_TYPE = "memref<?x3xf32, strided<[8, 2], offset: 5>>"
ROW_TYPE = "memref<?xf32, strided<[?], offset: ?>>"
PROGRAM = f"""
func.func @double(%source: {SOURCE_TYPE}, %result: {RESULT_TYPE})
    attributes {{llvm.emit_c_interface}} {{
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %rows = memref.dim %source, %0 : {SOURCE_TYPE}
  %columns = memref.dim %source, %1 : {SOURCE_TYPE}
  scf.for %i = %0 to %rows step %1 {{
    scf.for %j = %0 to %columns step %1 {{
      %x = memref.load %source[%i, %j] : {SOURCE_TYPE}
      %y = arith.addf %x, %x : f32
      memref.store %y, %result[%i, %j] : {RESULT_TYPE}
    }}
  }}
  return
}}
func.func @row(%source: {SOURCE_TYPE}, %i: index) -> {ROW_TYPE}
    attributes {{llvm.emit_c_interface}} {{
  %1 = arith.constant 1 : index
  %columns = memref.dim %source, %1 : {SOURCE_TYPE}
  %row = memref.subview %source[%i, 0] [1, %columns] [1, 1] : {SOURCE_TYPE} to {ROW_TYPE}
  return %row : {ROW_TYPE}
}}
"""
LOWERING = (
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)


def through(text, tool, *options):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    return subprocess.run(
        [tool, *options], input=text, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("mlir") / "program.so"
    text = through(
        through(PROGRAM, "mlir-opt-22", *LOWERING), "mlir-translate-22", "--mlir-to-llvmir"
    )
    assembly = through(text, "llc-22", "--relocation-model=pic")
    through(assembly, "cc", "-shared", "-x", "assembler", "-", "-o", path)
    return ctypes.CDLL(str(path))


def test_code_from_mlir_takes_our_descriptors(library):
    source = np.arange(40, dtype=np.float32).reshape(5, 8).T[7:1:-2, 1:4]
    memory = np.zeros((3, 8), np.float32)
    arguments = (
        mt.memref(SOURCE_TYPE).descriptor(source),
        mt.memref(RESULT_TYPE).descriptor(memory[:, 1:7:2]),
    )
    library._mlir_ciface_double(*map(ctypes.byref, arguments))
    expected = np.zeros_like(memory)
    expected[:, 1:7:2] = 2 * source
    assert (memory == expected).all()


def test_a_descriptor_from_mlir_becomes_an_array(library):
    source, row_type = np.arange(40, dtype=np.float32).reshape(5, 8).T, mt.memref(ROW_TYPE)
    result, argument = row_type.descriptor(), mt.memref(SOURCE_TYPE).descriptor(source)
    library._mlir_ciface_row(ctypes.byref(result), ctypes.byref(argument), ctypes.c_int64(3))
    row = row_type.view(result)
    assert (row == source[3]).all()
    assert np.shares_memory(row, source)


def test_types_print_as_mlir_prints_them():
    types = [
        "memref<f32>",
        "memref< 4 x ? x complex<f32>, strided<[?,1], offset: 0>, 0>",
        "memref<0x4xvector<4x8xf32>, #gpu.address_space<workgroup>>",
        'memref<2xindex, "a > b">',
        "memref<2x2xui8, affine_map<(i, j) -> (i, j)>, 3>",
        "memref<2xf8E4M3FN, strided<[-4], offset: ?>, 2 : i32>",
    ]
    printed = through(f"func.func private @f({', '.join(types)})", "mlir-opt-22")
    assert f"@f({', '.join(str(mt.memref(each)) for each in types)})" in printed


def test_a_type_has_its_parts():
    type_ = mt.memref("memref<?x4xui16, affine_map<(i, j)[s] -> (-(j * 2 - i * s) + 7)>, 1>")
    assert (type_.shape, type_.strides, type_.offset) == ((None, 4), (None, -2), 7)
    assert (type_.dtype, type_.element, type_.space) == (mt.u16, "ui16", "1")
    assert {type_} == {mt.memref("memref<?x4xui16, strided<[?, -2], offset: 7>, 1>")}
    assert mt.memref("memref<4x0x3xf32>").strides == (None, 3, 1)
    assert mt.memref("memref<2x3xf32>").layout == mt.layout("(2,3):(3,1)")
    names = ("i1", "si8", "index", "bf16", "f80")
    dtypes = [mt.bool_, mt.i8, mt.i64, mt.bf16, None]
    assert [mt.memref(f"memref<{name}>").dtype for name in names] == dtypes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "4x4294967296x4294967296xf32",
            "dimension 0 would be 4294967296 * 4294967296 = 18446744073709551616",
        ),
        (
            "2x4611686018427387904x2xf32",
            "dimension 0 would be 4611686018427387904 * 2 = 9223372036854775808",
        ),
        ("*xf32", "an unranked memref has no strides"),
        ("-1xf32", "the extent -1 is negative"),
        ("1x" * 33 + "f32", "at most 32 dimensions"),
        ("4x", "expected an element type"),
        ("4xfloat", "'float' is not an element type"),
        (f"4x!{'a' * 63}", "limited to 63 bytes"),
        ("4xf32, strided<[1, 1]>", "has rank 1, but its strides number 2"),
        ("4xf32, strided<[-9223372036854775808]>", "to mean a run-time value"),
        ("4xf32, dense", "neither a layout nor a memory space"),
        ('4xf32, "open\n', "expected a closing quote"),
        ("4xf32, #space<open\n", "expected a closing '>'"),
        ("4xf32, #map1", "the alias '#map1' is not defined"),
        ("4xf32, affine_map<(i, j) -> (i)>", "its affine map has rank 2"),
        ("4x4xf32, affine_map<(i, i) -> (i)>", "'i' is declared twice"),
        ("4xf32, affine_map<(i) -> (j)>", "'j' is not declared"),
        ("4xf32, affine_map<(i) -> (i mod 0)>", "cannot divide by 0"),
        ("4xf32, affine_map<(i) -> (i * i)>", "not strided"),
        ("4x4xf32, affine_map<(i, j) -> (j, i)>", "not strided"),
        ("4xf32, affine_map<(i) -> (i * 4611686018427387904 * 2)>", "does not fit"),
        (f"4xf32, affine_map<(i) -> ({'-' * 99}i)>", "nested more than 64 deep"),
        ("?xf32", "dimension 0 is known only at run time"),
    ],
    ids=lambda text: text[:40],
)
def test_bad_types_are_refused(text, cause):
    with pytest.raises(mt.LayoutError, match=re.escape(cause)):
        _ = mt.memref(f"memref<{text}>").layout


@pytest.mark.parametrize(
    ("text", "tensor", "cause"),
    [
        ("?xf32", np.zeros(3), "elements are not f32"),
        ("?xsi8", np.zeros(3, np.uint8), "elements are not si8"),
        ("?xf64", np.zeros((3, 1)), "has rank 2, but the type needs 1"),
        ("4xf64", np.zeros(3), "shape[0] = 3, but the type needs 4"),
        ("?x?xf64", np.zeros((3, 5))[:, :4], "strides[0] = 5, but the type needs 4"),
        ("?xf80", np.zeros(3), "no tensor has the element type f80"),
        ("?xf64", [1.0], "list is not a tensor"),
    ],
)
def test_a_tensor_of_another_type_gets_no_descriptor(text, tensor, cause):
    with pytest.raises(mt.LayoutError, match=re.escape(cause)):
        mt.memref(f"memref<{text}>").descriptor(tensor)


def test_a_descriptor_has_the_strides_that_its_type_promises(torch):
    type_ = mt.memref("memref<?x?xi8>")
    descriptor = type_.descriptor(torch.arange(12, dtype=torch.uint8).reshape(2, 6)[1:, :4])
    assert (list(descriptor.sizes), list(descriptor.strides)) == ([1, 4], [4, 1])
    assert type_.view(descriptor).tolist() == [[6, 7, 8, 9]]


def test_a_wrong_descriptor_gets_no_view():
    scalar = mt.memref("memref<f32>")
    with pytest.raises(mt.LayoutError, match="its pointer is null"):
        scalar.view(scalar.descriptor())
    with pytest.raises(mt.LayoutError, match="does not have the rank"):
        scalar.view(mt.memref("memref<?xf32>").descriptor())
