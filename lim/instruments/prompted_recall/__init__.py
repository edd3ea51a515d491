"""The memory tasks, put to a pretrained model as prompts."""
