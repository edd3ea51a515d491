# One card, about 12 hours: GPT-2 Small on all six tasks at the paper's list length, shuffled and partly ordered.
# It is untried. Muon, new lists and a small pool are what gets small models off free recall's plateau.
data: {list_length: 64, pool_size: 128, train_lists: 2000000, test_lists: 5000}
training:
  steps: 20000
  batch_size: 256
  accumulation: 2
  learning_rate: 0.001
  warmup_steps: 300
  precision: bf16
  log_steps: 200
sinks: {trials: 1000}
ablation: {trials: 2000, positions: [16, 32, 48]}

models:
  gpt2-small: {family: gpt2, layers: 12, width: 768, heads: 12, tied: true, vocabulary: 50257, context: 1024}

experiments:
  long_term: &long_term
    models: [gpt2-small]
    tasks: [free_recall, combined]
    training: {steps: 36000}
  ordered_long_term:
    <<: *long_term
    data: &ordered {ordered_share: 0.0909}
  short_term: &short_term
    models: [gpt2-small]
    tasks: [running_span]
  ordered_short_term:
    <<: *short_term
    data: *ordered
  completion:  # its answers have one order, so there is nothing to shuffle
    models: [gpt2-small]
    tasks: [completion_uniform, completion_recency, completion_combined]
    data: {pool_size: 94}
