import pytest
import torch

from tests.conftest import DEVICES
from tests.models.small import inputs, molecule, small_model
from tests.nn.peers import gradients


# Not the `device` fixture: a default device upsets tracing.
@pytest.mark.parametrize("device", DEVICES)
def test_changing_shapes(device, native):
    torch.compiler.reset()
    model = small_model().to(device)
    compiled = torch.compile(model, dynamic=True)
    for sizes, stance in [((9, 14), "default"), ((5, 20, 8, 6), "fail_on_recompile")]:
        arguments = [x.to(device) for x in inputs(*map(molecule, sizes))]
        with torch.compiler.set_stance(stance):
            out = compiled(*arguments)
        results = [[x, *gradients(model, [x], [])] for x in (out, model(*arguments))]
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
