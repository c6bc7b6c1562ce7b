"""The one-class support vector machine, incremental and batch."""

from detector.model.svm.batch import OneClassSVM, fit_one_class_svm
from detector.model.svm.incremental import IncrementalOneClassSVM, NotFittedError

__all__ = ["IncrementalOneClassSVM", "NotFittedError", "OneClassSVM", "fit_one_class_svm"]
