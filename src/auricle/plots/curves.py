"""Learning curves of a training run."""

from matplotlib.figure import Figure

_PANELS = {
    "loss": {"train_loss": "training", "valid_loss": "validation"},
    "validation accuracy, %": {"acc5": "within 5°", "acc10": "within 10°", "acc15": "within 15°"},
}


def draw_curves(figure: Figure, columns: dict[str, list[float]]) -> None:
    """Draw loss and accuracy on `figure`, from the `columns` of history.csv."""
    figure.set_layout_engine("constrained")
    for axes, (quantity, curves) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items()):
        for name, label in curves.items():
            axes.plot(columns["minutes"], columns[name], marker=".", label=label)
        axes.set(
            xlabel="minutes", ylabel=quantity, ylim=(0, 100 if "%" in quantity else None), xlim=(0, None)
        )
        axes.grid(alpha=0.3)
        axes.legend()
