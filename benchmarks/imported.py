"""A plain ResNet-18 with a linear layer fitted elsewhere, imported and adapted with no source data."""

import harness
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from site_kinds import domain, make_site
from sklearn.linear_model import LogisticRegression

import adaptctl

ARCH = "resnet18.a1_in1k"


def main() -> None:
    arguments = harness.start(harness.parser(__doc__))
    data, work = arguments.data.resolve(), arguments.work / "imported"
    work.mkdir(exist_ok=True)
    if not (work / "source").exists():
        source = domain(data / "office31/amazon")[::3]
        network = timm.create_model(ARCH, pretrained=True, num_classes=31).eval()
        view = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        with torch.no_grad():
            maps = (
                network.forward_features(view(Image.open(one.path).convert("RGB"))[None]) for one in source
            )
            features = torch.cat([network.forward_head(one, pre_logits=True) for one in maps])
        fitted = LogisticRegression(max_iter=500).fit(features, [one.label for one in source])
        network.fc.load_state_dict(
            {"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)}
        )
        save_file(network.state_dict(), work / "weights.safetensors")
        (work / "classes.txt").write_text("\n".join(fitted.classes_))
        adaptctl.import_model(
            work / "weights.safetensors", work / "source", arch=ARCH, classes=work / "classes.txt"
        )
    harness.row("Site", "Method", "Source", "Candidate", "Verdict")
    for kind in ("full", "tail", "partial"):
        site = work / kind
        for path, label in make_site(data, work, "office31/webcam", kind, draw=0):
            (site / label).mkdir(parents=True, exist_ok=True)
            (site / label / path.name).write_bytes(path.read_bytes())
        for method in ("auto", "shot"):
            result = adaptctl.adapt(
                work / "source", site, work / "site", method=method, guard=False, force=True
            )
            scores = adaptctl.validate(result.model, site)
            harness.row(
                kind, method, f"{scores.source['accuracy']:.1%}", f"{scores.accuracy:.1%}", result.verdict
            )


if __name__ == "__main__":
    main()
