import pytest
import torch
from torch.nn import functional

from attacktrain.training import dropout
from attacktrain.training.dropout import QuickDropout


def test_it_drops_its_share_keeps_the_mean_and_follows_the_seed():
    def run(seed, layer=torch.nn.Dropout(0.1)):  # noqa: B008
        torch.manual_seed(seed)
        with QuickDropout():
            return layer(torch.ones(401, 499))

    found = run(0)
    assert found.unique().tolist() == pytest.approx([0, 1 / 0.9], abs=1e-4)
    assert (found == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert torch.equal(found, run(0)) and not torch.equal(found, run(1))
    assert not torch.equal(found, (torch.manual_seed(0), functional.dropout(torch.ones(401, 499), 0.1))[1])
    assert (run(0, torch.nn.Dropout(0.1).eval()) == 1).all()


@pytest.mark.parametrize("mask", [None, torch.tensor([[True, True, False]]), torch.tensor([[0.0, -1.0, -9.0]])])
@pytest.mark.parametrize("scale", [None, 0.3])
def test_its_attention_is_torchs(monkeypatch, mask, scale):
    parts = torch.randn(3, 2, 2, 3, 4).unbind()
    expected = functional.scaled_dot_product_attention(*parts, attn_mask=mask, scale=scale)
    monkeypatch.setattr(dropout, "dropout", lambda weights, share: weights * share)
    with QuickDropout():
        found = functional.scaled_dot_product_attention(*parts, attn_mask=mask, scale=scale, dropout_p=0.5)
    torch.testing.assert_close(found, expected / 2)
