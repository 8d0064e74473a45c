"""An unchanged torch_npu program on the simulated device."""

import json
import re


def test_a_model_trains_on_sim_and_gets_a_report(run_program, tmp_path):
    run_program(
        """
        import copy
        import torch
        from torch import nn

        def trained(model, tokens):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for _ in range(2):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(tokens), tokens).backward()
                optimizer.step()
            return [weight.detach().cpu().double() for weight in model.parameters()]

        torch.manual_seed(0)
        model = nn.Sequential(
            nn.Embedding(40, 32), nn.LayerNorm(32), nn.Linear(32, 48), nn.SiLU(), nn.Linear(48, 40)
        )
        tokens = torch.randint(40, (24,))
        expected = trained(copy.deepcopy(model).double(), tokens)
        torch.testing.assert_close(trained(model.npu(), tokens.npu()), expected, rtol=0, atol=1e-5)
        assert torch.equal(tokens.npu().remainder(2).nonzero().cpu(), (tokens % 2).nonzero())
        """,
        OPSNN_DEVICE="sim",
        OPSNN_REPORT="report.html",
    )
    page = (tmp_path / "report.html").read_text()
    entries = json.loads(re.search('id="ledger">(.*?)</script>', page)[1])["entries"]
    products = [entry for entry in entries if entry["details"]["kernel"] == "gemm_tiles"]
    # In each step, each of two layers has a product and two gradients.
    assert sum(entry["calls"] for entry in products) == 2 * 2 * 3
    assert all(entry["microseconds"] > 0 for entry in products)
    assert not [entry for entry in entries if entry["outcome"] == "failed"]
