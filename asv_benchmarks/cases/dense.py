"""Copies, casts, layouts and trees."""

import numpy as np
import torch

import tensormove as tm

from .case import Contest, as_torch, case, jitted, random

MB = 2**20


def copy_contest(dst, src, **peers):
    torch_dst, torch_src = as_torch(dst), as_torch(src)

    def with_numpy():
        np.copyto(dst, src)
        return dst

    def with_numpy_casting():
        np.copyto(dst, src, casting="unsafe")
        return dst

    peers |= {
        "np.copyto": with_numpy if dst.dtype == src.dtype else with_numpy_casting,
        "copy_": lambda: torch_dst.copy_(torch_src),
    }
    traffic = dst.nbytes + src.nbytes
    return Contest(lambda: tm.copy_to(dst, src), peers, lambda: dst.fill(0), traffic=traffic)


@case("dense", "copy 256 MB", "copy_to", count=64 * MB)
@case("dense", "copy 16 MB", "copy_to", count=4 * MB)
@case("dense", "copy 16 floats", "copy_to", count=16)
def plain_copy(count):
    return copy_contest(random(count, seed=1), random(count))


@case("dense", "new copy 64 MB", "assign tensor_move")
def new_copy():
    array = random(16 * MB)
    tensor = as_torch(array)
    return Contest(lambda: tm.assign(array), {"ndarray.copy": array.copy, "clone": tensor.clone})


@case("dense", "float8 to float32", "copy_to", source="float8_e4m3fn", target="float32")
@case("dense", "float32 to float8", "copy_to", source="float32", target="float8_e4m3fn")
@case("dense", "float16 to float32", "copy_to", source="float16", target="float32")
@case("dense", "float32 to float16", "copy_to", source="float32", target="float16")
@case("dense", "bfloat16 to float32", "copy_to", source="bfloat16", target="float32")
@case("dense", "float32 to bfloat16", "copy_to", source="float32", target="bfloat16")
def cast(source, target):
    return copy_contest(random(16 * MB, target, seed=1), random(16 * MB, source))


@case("dense", "permute rank 6", "copy_to", shape=(12, 15, 17, 14, 13, 21), axes=(3, 5, 0, 4, 2, 1))
@case("dense", "permute rank 5", "copy_to", shape=(24, 30, 28, 19, 32), axes=(2, 0, 3, 1, 4))
@case("dense", "permute rank 4", "copy_to", shape=(50, 61, 48, 80), axes=(3, 2, 1, 0))
@case("dense", "permute rank 3", "copy_to", shape=(200, 255, 240), axes=(2, 0, 1))
@case("dense", "NHWC to NCHW", "copy_to", shape=(32, 56, 56, 64), axes=(0, 3, 1, 2))
@case("dense", "NCHW to NHWC", "copy_to", shape=(32, 64, 56, 56), axes=(0, 2, 3, 1))
@case("dense", "transpose 8-byte", "copy_to", shape=(3000, 2500), dtype="float64")
@case("dense", "transpose 2-byte", "copy_to", shape=(4096, 4096), dtype="int16")
@case("dense", "transpose 1-byte", "copy_to", shape=(6000, 5000), dtype="uint8")
@case("dense", "transpose 3000x5000", "copy_to", shape=(3000, 5000))
@case("dense", "transpose 4096x4096", "copy_to", shape=(4096, 4096))
def permute(shape, axes=(1, 0), dtype="float32"):
    array = random(shape, dtype)
    view = array.transpose(axes)
    peer = {"jax.jit": jitted(lambda x: x.transpose(axes), array)}
    return copy_contest(random(view.shape, dtype, seed=1), view, **peer)


@case("dense", "uint8 NHWC to normalised NCHW", "copy_to")
def normalise():
    images = random((64, 224, 224, 3), "uint8")
    view, out = images.transpose(0, 3, 1, 2), random((64, 3, 224, 224))
    scale, shift = random((3, 1, 1), seed=1), random((3, 1, 1), seed=2)
    t_out, t_view, t_scale, t_shift = map(as_torch, (out, view, scale, shift))
    return Contest(
        lambda: tm.copy_to(out, view, scale=scale, shift=shift),
        {
            "copy_.mul_.add_": lambda: t_out.copy_(t_view).mul_(t_scale).add_(t_shift),
            "jax.jit": jitted(lambda x: x.transpose(0, 3, 1, 2) * scale + shift, images),
        },
        reset=lambda: out.fill(0),
        traffic=out.nbytes + images.nbytes,
        tolerance=1e-6,
    )


def resnet50_shapes():
    shapes, width_in = [(64, 3, 7, 7), (64,), (64,)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            convolutions = [(width, width_in, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1)]
            if block == 0:
                convolutions.append((4 * width, width_in, 1, 1))
            for shape in convolutions:
                shapes += [shape, shape[:1], shape[:1]]
            width_in = 4 * width
    return [*shapes, (1000, 2048), (1000,)]


SMALL = [(256,)] * 300
RESNET = resnet50_shapes()


def tensors(shapes, seed):
    torch.manual_seed(seed)
    return [torch.rand(shape) for shape in shapes]


def tree_contest(operator, shapes, framework="torch", bound=False):
    dst, src = tensors(shapes, 0), tensors(shapes, 1)
    np_dst, np_src = [leaf.numpy() for leaf in dst], [leaf.numpy() for leaf in src]
    trees = (dst, src) if framework == "torch" else (np_dst, np_src)
    arguments = {"copy_to": (), "add_to": (), "lerp_to": (0.01,)}[operator]
    foreach = f"_foreach_{operator.removesuffix('_to')}_"
    function, peer = getattr(tm, operator), getattr(torch, foreach)
    step = tm.bind(function, *trees)
    numpy_can = (operator, framework) == ("copy_to", "numpy")

    def with_torch():
        peer(dst, src, *arguments)
        return dst

    def with_numpy():
        for target, source in zip(np_dst, np_src, strict=True):
            np.copyto(target, source)
        return dst

    return Contest(
        (lambda: step(*arguments)) if bound else (lambda: function(*trees, *arguments)),
        {foreach: with_torch} | ({"np.copyto": with_numpy} if numpy_can else {}),
        reset=lambda: torch._foreach_copy_(dst, tensors(shapes, 0)),
        traffic=sum(leaf.nbytes for leaf in dst) * (2 if operator == "copy_to" else 3),
        tolerance=1e-6,
    )


for operator, label in (("copy_to", "copy"), ("lerp_to", "EMA")):
    for framework in ("torch", "numpy"):
        for bound in (False, True):
            name = f"{label} 300 x 1 kB, {framework}{', bound' * bound}"
            options = {"operator": operator, "framework": framework, "bound": bound}
            case("dense", name, operator, shapes=SMALL, **options)(tree_contest)
    case("dense", f"{label} ResNet-50", operator, operator=operator, shapes=RESNET)(tree_contest)
case("extra", "add ResNet-50", "add_to", operator="add_to", shapes=RESNET)(tree_contest)


@case("dense", "flatten ResNet-50", "flatten")
def flatten():
    weights = tensors(RESNET, 0)
    flat = [leaf.view(-1) for leaf in weights]
    out = torch.cat(flat)
    return Contest(
        lambda: tm.flatten(weights).buffer, {"cat(out=)": lambda: torch.cat(flat, out=out)}
    )


@case("extra", "snapshot 300 x 1 kB", "assign", shapes=SMALL)
@case("extra", "snapshot ResNet-50", "assign", shapes=RESNET)
def snapshot(shapes):
    weights = tensors(shapes, 0)
    return Contest(
        lambda: tm.assign(weights), {"_foreach_clone": lambda: torch._foreach_clone(weights)}
    )


@case("extra", "copy 4 MB", "copy_to", count=MB)
@case("extra", "copy 1 MB", "copy_to", count=MB // 4)
@case("extra", "copy 256 kB", "copy_to", count=MB // 16)
@case("extra", "copy 150 kB", "copy_to", count=37_500)
@case("extra", "copy 16 kB", "copy_to", count=4096)
def cached_copy(count):
    return plain_copy(count)


@case("extra", "copy 16 floats, torch", "copy_to")
def small_torch_copy():
    dst, src = tensors([(16,), (16,)], 0)
    return Contest(lambda: tm.copy_to(dst, src), {"copy_": lambda: dst.copy_(src)}, dst.zero_)


@case("extra", "copy 32 MB between torch operators", "copy_to", count=8 * MB)
@case("extra", "copy 2 MB between torch operators", "copy_to", count=MB // 2)
def between_operators(count):
    dst, src, weight = tensors([(count,), (count,), (192, 192)], 0)

    def step(copy):
        torch.mm(weight, weight)
        return copy(dst, src)

    return Contest(lambda: step(tm.copy_to), {"copy_": lambda: step(torch.Tensor.copy_)}, dst.zero_)
