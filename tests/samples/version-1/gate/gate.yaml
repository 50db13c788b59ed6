seeds: 1
baseline_seeds: 3
benchmarks:
  sample: {model: model, test: set/a, metrics: accuracy}
