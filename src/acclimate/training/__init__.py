"""From labelled streams to a model: episodes, the trainer, model selection and export."""
