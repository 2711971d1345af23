"""lanewise.torch's foreach_addcdiv in the place of PyTorch's."""

import pytest

import lanewise as lw

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
lwt = pytest.importorskip("lanewise.torch")

compiles = pytest.mark.skipif(torch.__version__ < "2.5", reason="compiling needs PyTorch 2.5")


def lists(grad=False):
    torch.manual_seed(0)
    shapes = [(3, 2), (), (5,)]
    return [
        [(torch.rand(shape, dtype=torch.float64) + 0.5).requires_grad_(grad) for shape in shapes]
        for _ in range(3)
    ]


SCALARS = [0.5, -2, 3.25]
CALLS = {
    "default": ((), {}),
    "number": ((-0.3,), {}),
    "value": ((), {"value": -0.3}),
    "value as a tensor": ((), {"value": torch.tensor(0.25)}),
    "list": ((SCALARS,), {}),
    "scalars": ((), {"scalars": tuple(SCALARS)}),
    "tensor": ((torch.tensor(SCALARS),), {}),
    "scalars as a tensor": ((), {"scalars": torch.tensor([1, -2, 3])}),
}


@pytest.mark.parametrize("call", CALLS)
def test_pytorchs_arguments(call):
    arguments, keywords = CALLS[call]
    x1, x2, x3 = lists()
    expected = list(torch._foreach_addcdiv(x1, x2, x3, *arguments, **keywords))
    torch.testing.assert_close(lwt.foreach_addcdiv(x1, x2, x3, *arguments, **keywords), expected)
    lwt.foreach_addcdiv_(x1, x2, x3, *arguments, **keywords)
    torch.testing.assert_close(x1, expected)
    assert all(x._version > 0 for x in x1)


def test_a_list_may_mix_tensors_and_numbers():
    mixed = lwt.foreach_addcdiv(*lists(), [torch.tensor(0.5), -2, torch.tensor([3.25])])
    torch.testing.assert_close(mixed, lwt.foreach_addcdiv(*lists(), SCALARS), rtol=0, atol=0)


@pytest.mark.parametrize("lr", [0.01, torch.tensor(0.01)], ids=["number", "tensor"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("Adam", "AdamW", "Adamax", "NAdam", "Adagrad", "RMSprop")),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
    ],
)
def test_pytorchs_optimizers_run_on_ours(monkeypatch, name, options, lr):
    def train():
        torch.manual_seed(0)
        dtypes = [torch.float32, torch.float32, torch.float64]
        if torch.__version__ >= "2.2":  # Before that, NAdam does not view these as real numbers.
            dtypes.append(torch.complex64)
        params = [torch.randn(7, 5, dtype=dtype, requires_grad=True) for dtype in dtypes]
        optimizer = getattr(torch.optim, name)(params, foreach=True, **options)
        optimizer.param_groups[0]["lr"] = lr
        for step in range(4):
            for param in params:
                param.grad = torch.randn_like(param)
            if step == 1:
                params[0].grad = None  # From now on, the step sizes differ between tensors.
            optimizer.step()
        return params

    try:
        expected = train()
    except (RuntimeError, TypeError):
        if not torch.is_tensor(lr):
            raise
        pytest.skip("this optimizer of PyTorch's takes no tensor as lr with foreach=True")
    calls = []

    def ours(*arguments, **keywords):
        calls.append(lwt.foreach_addcdiv_(*arguments, **keywords))

    monkeypatch.setattr(torch, "_foreach_addcdiv_", ours)
    torch.testing.assert_close(train(), expected)
    assert len(calls) >= 4


@pytest.mark.parametrize("scalar", [SCALARS, torch.tensor(SCALARS), torch.tensor(0.5)], ids=str)
def test_gradients_with_several_scalars(scalar):
    def function(*xs):
        return tuple(lwt.foreach_addcdiv(xs[:3], xs[3:6], xs[6:], scalar))

    assert torch.autograd.gradcheck(function, [x for xs in lists(grad=True) for x in xs])


@pytest.mark.parametrize("shape", [(), (1, 1), (3,)])
def test_a_tensor_of_scalars_gets_its_gradient(shape):
    scalar = torch.rand(shape, dtype=torch.float64, requires_grad=True)
    x1, x2, x3 = lists(grad=True)

    def function(scalar, b):
        whole = lwt.foreach_addcdiv(x1, [b, *x2[1:]], x3, scalar)
        return *whole, *lwt.foreach_addcdiv(x1, x2, x3, [scalar.sum(), 2, scalar.prod()])

    assert torch.autograd.gradcheck(function, (scalar, x2[0]))
    assert torch.autograd.gradgradcheck(function, (scalar, x2[0]), fast_mode=True)
    with pytest.raises(RuntimeError, match="an update in place would not record"):
        lwt.foreach_addcdiv_(*lists(), scalar)


@compiles
@pytest.mark.parametrize("name", ["foreach_addcdiv_scalars", "foreach_addcdiv_scalars_"])
def test_opcheck(name):
    arguments = *lists(grad=not name.endswith("_")), torch.tensor(SCALARS), "once"
    torch.library.opcheck(getattr(torch.ops.lanewise, name).default, arguments)


@compiles
def test_compiled_calls_follow_changing_scalars():
    def update(x1, x2, x3, sizes):
        lwt.foreach_addcdiv_(x1, x2, x3, sizes)
        lwt.foreach_addcdiv_(x1, x2, x3, [sizes[0], 2.0, sizes[1]])
        return lwt.foreach_addcdiv(x1, x2, x3, SCALARS)

    compiled = torch.compile(update, backend="aot_eager", fullgraph=True)
    for sizes in torch.tensor([SCALARS, [1, 2, 3]]):
        ours, theirs = lists(), lists()
        torch.testing.assert_close(
            (compiled(*ours, sizes), ours), (update(*theirs, sizes), theirs), rtol=0, atol=0
        )


@pytest.mark.parametrize("function", [lwt.foreach_addcdiv, lwt.foreach_addcdiv_])
def test_bad_scalars(function):
    operands = lists()
    with pytest.raises(TypeError, match="only one of scalar, value and scalars"):
        function(*operands, 2, value=3)
    for scalars in ([1.0], torch.ones(2)):
        with pytest.raises(ValueError, match="scalars but x1 has 3 tensors"):
            function(*operands, scalars)
    for item in (None, "2", 2j, [2]):
        with pytest.raises(TypeError, match=rf"scalar\[1\] is of type {type(item).__name__},"):
            function(*operands, [1, item, 3])
    with pytest.raises(ValueError, match=r"scalar\[2\] has shape \[2\], expected one number"):
        function(*operands, [1, 2, torch.ones(2)])
    with pytest.raises(TypeError, match="scalar is of type range"):
        function(*operands, range(3))
    torch.testing.assert_close(operands, lists(), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*(nested tensors|quantize)")
def test_tensors_that_are_not_plain_are_refused_quietly(capfd):
    one = torch.ones(2)
    odd = [torch.nested.nested_tensor([one, torch.ones(3)]), one.to_sparse(), one.to("meta")]
    for x in (*odd, torch.quantize_per_tensor(one, 1.0, 0, torch.qint8)):
        with pytest.raises(TypeError, match=r"x2\[0\] is not a dense tensor"):
            lw.foreach_addcdiv([one], [x], [one], 1)
    for transform in (torch.func.vmap, torch.func.functionalize):
        with pytest.raises(TypeError, match=r"x1\[0\] is not a dense tensor"):
            transform(lambda x: lw.foreach_addcdiv([x], [x], [x], 1))(torch.ones(2, 2))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("scalar", [65536.0, [65536.0], 2.0**-30])
def test_float16_gradients_survive_a_scalar_out_of_range(scalar):
    number = torch.tensor(scalar, dtype=torch.float64).item()
    divisor = 1024 if number > 1 else 2**-12
    x1, x2, x3 = (torch.tensor([x], dtype=torch.half, requires_grad=True) for x in (0, 1, divisor))
    lwt.foreach_addcdiv([x1], [x2], [x3], scalar)[0].backward()
    assert (x2.grad.item(), x3.grad.item()) == (number / divisor, -number / divisor**2)


def test_an_unusual_tensor_may_come_late_in_a_list():
    one, weight = torch.ones(2), torch.nn.Parameter(torch.ones(2))
    x1 = [torch.ones(2), torch.ones(2)]
    negated = torch.tensor([1j, 2j]).conj().imag
    lwt.foreach_addcdiv_(x1, [one, negated], [one, one], [2, 5])
    assert torch.stack(x1).tolist() == [[3, 3], [-4, -9]]
    with pytest.raises(TypeError, match=r"x2\[1\] is not a dense tensor"):
        lwt.foreach_addcdiv_(x1, [one, one.to("meta")], [one, one])
    lwt.foreach_addcdiv([one, one], [one, weight], [one, one], 3)[1].sum().backward()
    assert weight.grad.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="an update in place would not record"):
        lwt.foreach_addcdiv_([x1[0], weight], [one, one], [one, one])
    with torch.no_grad():
        lwt.foreach_addcdiv_([weight, x1[0]], [one, one], [one, one])
    assert (weight.tolist(), x1[0].tolist(), weight._version) == ([2, 2], [4, 4], 1)


def test_a_list_that_mixes_libraries_counts_its_tensors_versions():
    x = [torch.ones(2).numpy(), torch.ones(2)]
    lw.foreach_addcdiv(x, x, x, 1, out=x)
    assert x[1]._version == 1 and x[0].tolist() == x[1].tolist() == [2, 2]
