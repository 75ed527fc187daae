"""The MLP and SAINT. Both map the matrix (row, column) to one logit a row."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_pe.tabular.learners import Settings

_CONTEXT_ROWS = 8


def build(learner: str, settings: Settings, widths: tuple[int, ...]) -> nn.Module:
    """Make the untrained MLP or SAINT. `widths` is each field's number of input columns."""
    width, depth, dropout = int(settings["width"]), int(settings["depth"]), settings["dropout"]
    if learner == "SAINT":
        return Saint(widths, width, depth, int(settings["heads"]), dropout)
    layers: list[nn.Module] = []
    for inputs in (sum(widths), *[width] * (depth - 1)):
        layers += [nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(width, 1), nn.Flatten(0))


class Saint(nn.Module):
    """Blocks of attention between a row's fields, then between rows (Somepalli et al., 2021).

    The other rows are a learned context and not the batch. A score thus depends on its own row
    alone, and the model holds no patient's row.
    """

    def __init__(self, widths: tuple[int, ...], width: int, depth: int, heads: int, dropout: float):
        super().__init__()
        self.widths = widths
        self.values = nn.Parameter(torch.randn(sum(widths), width) * 0.5)
        self.positions = nn.Parameter(torch.randn(1 + len(widths), width) * 0.5)
        self.context = nn.Parameter(torch.randn(_CONTEXT_ROWS, 1 + len(widths), width) * 0.5)
        kinds = (ColumnAttention, RowAttention) * depth
        self.blocks = nn.Sequential(*(kind(width, heads, dropout) for kind in kinds))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1), nn.Flatten(0))

    def forward(self, matrix: Tensor) -> Tensor:
        """Map (row, column) to one logit for each row."""
        parts = zip(matrix.split(self.widths, 1), self.values.split(self.widths), strict=True)  # type: ignore[no-untyped-call]
        fields = torch.stack([columns @ values for columns, values in parts], 1)
        tokens = functional.pad(fields, (0, 0, 1, 0)) + self.positions  # Token 0 is the class's.
        logits: Tensor = self.head(
            self.blocks(torch.cat([self.context, tokens]))[_CONTEXT_ROWS:, 0]
        )
        return logits


class ColumnAttention(nn.Module):
    """A pre-norm transformer block on (row, token, width), which attends within each row."""

    def __init__(self, width: int, heads: int, dropout: float):
        super().__init__()
        self.heads = heads
        self.into = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, width),
            nn.GELU(),
            nn.Linear(width, width),
            nn.Dropout(dropout),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """Apply attention and then the feed-forward layers, each with a residual."""
        split = self.into(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.out(self.attend(*split).transpose(1, 2).flatten(2))
        return tokens + self.feed(tokens)  # type: ignore[no-any-return]

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Mix values, which like the others are (row, head, token, width of a head)."""
        return functional.scaled_dot_product_attention(query, key, value)


class RowAttention(ColumnAttention):
    """The same block, in which each whole row attends to the context's whole rows."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Mix the context rows' values into each row."""
        rows = (query, key[:_CONTEXT_ROWS], value[:_CONTEXT_ROWS])
        queries, keys, values = (part.flatten(2).transpose(0, 1) for part in rows)
        mixed = functional.scaled_dot_product_attention(queries, keys, values)
        return mixed.transpose(0, 1).reshape(query.shape)
