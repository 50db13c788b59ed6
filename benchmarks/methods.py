"""Every source-free method that suits the default profile, unguarded, on Office-31's webcam images."""

import harness

import adaptctl

METHODS = ("auto", "shot", "shot-im", "shot-partial", "shot-open", "shot-multi", "aad")


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--methods", nargs="+", default=METHODS)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--profile", default="default")
    arguments = harness.start(options)
    office, work = arguments.data / "office31", arguments.work / "methods"
    accuracies: dict[str, list[float]] = {name: [] for name in ("source", *arguments.methods)}
    for seed in arguments.seeds:
        for name in ("amazon", "dslr") if "shot-multi" in arguments.methods else ("amazon",):
            adaptctl.train(office / name, work / name, profile=arguments.profile, seed=seed, force=True)
        accuracies["source"].append(adaptctl.validate(work / "amazon", office / "webcam").accuracy)
        for method in arguments.methods:
            also = [work / "dslr"] if method == "shot-multi" else []
            chosen = {"method": method, "also": also, "seed": seed}
            adaptctl.adapt(
                work / "amazon", office / "webcam", work / "site", guard=False, force=True, **chosen
            )
            accuracies[method].append(adaptctl.validate(work / "site", office / "webcam").accuracy)
    for name, values in accuracies.items():
        harness.row(name, harness.spread(values))


if __name__ == "__main__":
    main()
