"""`adapt` on 100,000 images whose features are cached. The vectors are noisy copies of PACS's own."""

import harness
import numpy as np
from PIL import Image
from site_kinds import domain

import adaptctl
from adaptctl.data.cache import Cache
from adaptctl.data.files import hash_images
from adaptctl.models.folder import open_model
from adaptctl.training.devices import choose_compute
from adaptctl.training.features import cache_prefix, trunk_features

IMAGES = 100_000


def main() -> None:
    arguments = harness.start(harness.parser(__doc__))
    site, model, out = (arguments.work / f"large-{name}" for name in ("images", "source", "site"))
    site.mkdir(exist_ok=True)
    paths = [site / f"{index}.bmp" for index in range(IMAGES)]
    for index, path in enumerate(paths):
        if not path.exists():
            Image.new("RGB", (2, 2), index).save(path)
    adaptctl.train(arguments.data / "PACS/photo", model, force=True)
    weights, compute = open_model(model).weights("source"), choose_compute("auto", "auto")
    cartoons, _ = hash_images([one.path for one in domain(arguments.data / "PACS/cartoon")], decode=False)
    real, random = (
        trunk_features(weights, cartoons, compute, int8=True).values.numpy(),
        np.random.default_rng(0),
    )
    # Enough noise that no two copies count as one scene, which would make the job smaller.
    vectors = random.choice(real, IMAGES) + 0.5 * real.std() * random.standard_normal(
        (IMAGES, real.shape[1]), np.float32
    )
    prefix, (files, _) = cache_prefix(weights, compute, int8=True), hash_images(paths, decode=False)
    Cache().put({prefix + file.digest: vector.tobytes() for file, vector in zip(files, vectors, strict=True)})
    for name, options in (("sampled, the default", ()), ("all of them", ("--set", f"max_images={IMAGES}"))):
        cost = harness.measure("-m", "adaptctl", "adapt", model, site, "--out", out, "--force", *options)
        harness.row(name, f"{cost.seconds:.0f} s", f"{cost.peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
