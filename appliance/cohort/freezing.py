"""A fitted predictor as an ONNX graph, checked against the model that it came from."""

import warnings
from typing import Any

import numpy as np
import onnx
import onnxmltools
import pandas as pd
import skl2onnx
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC
from xgboost import XGBClassifier

from appliance.cohort.classifiers import ProbabilityModel
from appliance.cohort.survival import RiskModel
from appliance.domain.errors import InternalError
from appliance.inference.network import CPU, open_session

OPSETS = {"": 15, "ai.onnx.ml": 1}
IR_VERSION = 8
TOLERANCE = 1e-5


class _Graph:
    """Built one operator at a time; an argument that is not a name becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in arguments]
        self.nodes.append(
            helper.make_node(operator, names, [f"step{len(self.nodes)}"], **attributes)
        )
        return self.nodes[-1].output[0]

    def _constant(self, value: Any) -> str:
        self.constants.append(
            numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}")
        )
        return self.constants[-1].name


def freeze(model: RiskModel | ProbabilityModel, examples: pd.DataFrame) -> bytes:
    """Scaling is done in double precision, so that a tree sees exactly what it was fitted on."""
    table = model.scaling.table
    op = _Graph()
    logged = table.logged.to_numpy(float)
    x = op("Add", op("Log", op("Add", op("Mul", "x", logged), 1.0)), op("Mul", "x", 1 - logged))
    x = op("Div", op("Sub", x, table.low.to_numpy()), table.span.to_numpy())
    if isinstance(model, RiskModel):
        score = op("MatMul", x, model.weights[:, None])
    else:
        margin = _margin(op, x, model.classifier.estimator, len(table))
        score = op("Sigmoid", op("Add", op("Mul", margin, model.slope), model.intercept))
    op.nodes.append(helper.make_node("Identity", [score], ["score"]))
    x_info, score_info = (
        helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["patients", width])
        for name, width in (("x", len(table)), ("score", 1))
    )
    graph = helper.make_graph(op.nodes, "predictor", [x_info], [score_info], op.constants)
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    content = helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION
    ).SerializeToString()

    known = examples[model.scaling.names].dropna()
    frozen = open_session(content, CPU).run(None, {"x": known.to_numpy(float)})[0].ravel()
    if (gap := np.abs(frozen - model.scores(known)).max(initial=0)) > TOLERANCE:
        raise InternalError(f"The frozen predictor differs from the fitted one by {gap:.1g}.")
    return content


def _margin(op: _Graph, x: str, estimator: Any, width: int) -> str:
    if isinstance(estimator, LinearDiscriminantAnalysis):  # Its converter doubles the logit.
        weights = estimator.coef_.T.astype(float)
        intercept = estimator.intercept_.astype(float)
        return op("Add", op("MatMul", x, weights), intercept)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        if isinstance(estimator, XGBClassifier):
            types = [("X", FloatTensorType([None, width]))]
            inner = onnxmltools.convert_xgboost(
                estimator, initial_types=types, target_opset=OPSETS[""]
            )
        else:
            example = np.zeros((1, width), np.float32)
            inner = skl2onnx.to_onnx(
                estimator, example, options={"zipmap": False}, target_opset=OPSETS
            )
    op.nodes += [helper.make_node("Cast", [x], ["X"], to=TensorProto.FLOAT), *inner.graph.node]
    op.constants += inner.graph.initializer
    column = np.array([0 if isinstance(estimator, SVC) else 1])
    return op("Cast", op("Gather", "probabilities", column, axis=1), to=TensorProto.DOUBLE)
