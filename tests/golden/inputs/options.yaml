# The settings that are off by default.
preset: smoke
seeds: [2]
data:
  {list_length: 6, pool_size: 12, max_span: 3, blanks: 2, train_lists: 12, test_lists: 6,
   nouns: nouns.txt, ordered_share: 0.5, shuffles: 2, demand: [1, 0, 2]}
training:
  {steps: null, epochs: 2, batch_size: 8, accumulation: 2, warmup_steps: 1, log_steps: 2,
   optimiser: adamw, decay: cosine, learning_rate: 0.01, embedding_learning_rate: 0.02}
evaluation: {temperature: 0.5}
sinks: {trials: 4, threshold: 0.3, strongest: 1}
ablation: {trials: 4, positions: [2], rate: 0.5, renormalise: true}

models:
  gpt2: {family: gpt2, layers: 1, width: 8, tied: true, dropout: 0.1, mimetic_scale: 0.5, position_scale: 0.1}
  llama: {family: llama, layers: 1, width: 8, key_value_heads: 1, rope_theta: 100, mlp_width: 6, vocabulary: 40}
  variant: {family: variant, layers: 1, width: 4, positions: learned, view: bidirectional}
  variant-blind: {family: variant, layers: 1, width: 4, positions: none}
  rnn: {family: rnn, layers: 2, width: 4, attention: false}

run: [others, demand]
experiments:
  others: {models: [gpt2, llama, variant, variant-blind, rnn], tasks: [free_recall]}
  demand: {models: [gpt2], tasks: [completion_demand]}

profiles:
  models: [toy]
  texts: [abstract]
  window: 3
  max_windows: 4
  rule: captum
  steps: 3
  baseline: mean
  leading_space: true
  doubled: [toy]
  patching: true
  long_window: null
  random_twins: {models: []}

audit:
  models: [models/llama]
  retrieval: {tasks: [needle], lengths: [400], positions: 2, trials: 1, max_new_tokens: 3, ablation_mode: head, reorder_top: 1}
  recall: {list_length: 7, shots: 1, trials: 1}
  sinks: {samples: 2, length: 8, threshold: 0.2}
  profile: {window: 3, max_windows: 4, steps: 8}
