base: domainbed
protocol:
  checkpoint_freq: 1000
  search: large-photos
