import pytest
import torch

from lim.backends import kernels as products
from tests.support.tiny_models import tiny_model


@pytest.mark.parametrize("family", ["gpt2", "llama", "phi"])
@pytest.mark.parametrize("room", [True, False])
def test_quick_products_change_no_value_or_gradient_and_leave_nothing_behind(family, room, monkeypatch):
    monkeypatch.setattr(products, "LEAST_WEIGHTS", 1)
    monkeypatch.setattr(products, "_has_room", lambda _: room)
    model = tiny_model(family)
    embeddings = torch.randn(3, 5, 16, requires_grad=True)

    def run():
        logits = model(inputs_embeds=embeddings).logits
        return logits, torch.autograd.grad(logits[:, -1, 7].sum(), embeddings)

    def replaced():
        return any("forward" in vars(module) for module in model.modules())

    with products.quick_products(model):
        assert replaced() == products._has_onednn()
        quick = run()
    assert not replaced()
    torch.testing.assert_close(quick, run(), atol=1e-5, rtol=1e-4)
