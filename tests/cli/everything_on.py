"""Settings that turn on every kind of regularizing, schedule and early stop at once."""

EVERYTHING = {
    "model": "{embedding_dim: 4, hidden: [16, 8], dropout: 0.2, input_dropout: 0.1,"
    " batch_norm: true}",
    "optimizer__dense": "{lr: 0.01, clip_norm: 0.2, weight_decay: 0.01, l2: 0.001}",
    "optimizer__sparse": "{clip_norm: 0.01, weight_decay: 0.01, l2: 0.001, decay: 0.001}",
    "schedule": "{warmup_steps: 10, decay: cosine, decay_steps: 900, final_factor: 0.5,"
    " plateau_factor: 0.9, plateau_patience: 2}",
    "evaluation": "{every_steps: 25, min_delta: 0.4, patience: 4, keep_best: false}",
    "train__batch_size": 150,
    "train__lanes": 5,
}
SHORT = EVERYTHING | {"optimizer__dense__type": "momentum", "train__max_steps": 30}
