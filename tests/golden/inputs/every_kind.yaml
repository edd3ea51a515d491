# Every task with every family, and every family of pretrained models that has code of its own.
preset: smoke
data: {list_length: 6, pool_size: 12, max_span: 3, blanks: 2, train_lists: 24, test_lists: 6}
training: {steps: 4, batch_size: 8, warmup_steps: 1, log_steps: 2, learning_rate: 0.02}
sinks: {trials: 4, strongest: 1}
ablation: {trials: 4, positions: [3]}
emergence: {trials: 4, profiled_lists: 1}

models:
  gpt2: {family: gpt2, layers: 2, width: 4, embedding_scale: 1.0}
  llama: {family: llama, layers: 2, width: 4, embedding_scale: 1.0}
  variant: {family: variant, layers: 2, width: 4, embedding_scale: 1.0}
  rnn: {family: rnn, layers: 1, width: 4}
  t5: {family: t5, layers: 1, width: 4}

run: [crossed, watched, long]
experiments:
  crossed:
    models: &families [gpt2, llama, variant, rnn, t5]
    tasks: [free_recall, running_span, completion_uniform, completion_recency, completion_combined, completion_demand, mixed]
    training: {snapshots: [0]}
  watched: {models: *families, tasks: [combined], training: {snapshots: [0, 2]}}
  # It is also stored as it was when it had been stopped.
  long: {models: [gpt2], tasks: [combined], ablate: false, training: {steps: 200, learning_rate: 0.001, save_seconds: 0}}

profiles:
  models: &pretrained
    - toy
    - models/bloom
    - models/gemma
    - models/gpt_neo
    - models/gpt_neox
    - models/granite
    - models/llama
    - models/mistral
    - models/mixtral
    - models/olmo2
    - models/phi
    - models/phi3
    - models/qwen2
    - models/qwen3
  texts: [story]
  window: 3
  max_windows: 4
  steps: 4
  scramble: false
  patching: true
  long_window: null
  random_twins: {models: [toy], max_windows: 4}

audit:
  models: *pretrained
  retrieval: {lengths: [160], positions: 2, trials: 1, remedy_trials: 1, max_new_tokens: 3}
  recall: {tasks: [running_span], list_length: 7, shots: 0, trials: 1}
  sinks: {samples: 2, length: 8}
  profile: {window: 3, max_windows: 4, steps: 4}
