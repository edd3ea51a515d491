# The jobs that benchmarks/memory.py measures: the laptop's sizes, and a few steps of larger ones.
preset: laptop
data: {train_lists: 4096}
training: {steps: 3}
evaluation: {decodings: [greedy]}
ablation: {modes: [column], positions: []}
models:
  gpt2-small: {family: gpt2, layers: 12, width: 768, heads: 12, tied: true, vocabulary: 50257, context: 1024}
  llama-middle: {family: llama, layers: 4, width: 256, heads: 4}
experiments:
  tiny: {models: [gpt2], tasks: [free_recall]}
  middle:
    models: [llama-middle]
    tasks: [free_recall]
    data: {list_length: 64, pool_size: 128, test_lists: 64}
    ablate: false
  small:
    models: [gpt2-small]
    tasks: [free_recall]
    data: {test_lists: 8}
    training: {steps: 2, batch_size: 4, optimiser: adamw, learning_rate: 0.0001}
    ablate: false
  ranks: {models: [t5], tasks: [free_recall], training: {processes: 2}}
run: [tiny, middle, small, ranks]
profiles: {models: [], texts: [story]}
audit:
  models: [gpt2]
  retrieval: {trials: 1, positions: 2, remedies: []}
  recall: {tasks: [running_span], trials: 16}
