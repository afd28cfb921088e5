"""Files of rows, as spreadsheets save them."""

import pytest

from fastboost.compat import lightgbm as lgb
from fastboost.compat import xgboost as xgb


@pytest.mark.parametrize("row", ["#N/A,2,3", "1,#N/A,3", "1,2,#DIV/0!"])
def test_a_cell_with_an_error_is_no_comment(row, tmp_path):
    (path := tmp_path / "rows.csv").write_text(f"0,1,2\n{row}\n1,3,4\n")
    with pytest.raises(lgb.LightGBMError, match=r"rows\.csv.*'#"):
        lgb.Dataset(path).construct()
    with pytest.raises(xgb.core.XGBoostError, match=r"rows\.csv.*'#"):
        xgb.DMatrix(f"{path}?format=csv&label_column=0")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_header_ends_with_its_line(end, tmp_path):
    (path := tmp_path / "rows.csv").write_text(end.join(["y,a,b", "0,1,2", "1,3,4"]), newline="")
    dataset = lgb.Dataset(path, params={"header": True}).construct()
    assert (dataset.get_feature_name(), dataset.get_label().tolist()) == (["a", "b"], [0, 1])


def test_an_error_in_libsvms_text_names_the_file(tmp_path):
    (path := tmp_path / "rows.svm").write_text("0 1:2\n1 3\n")
    with pytest.raises(xgb.core.XGBoostError, match=r"rows\.svm as LibSVM"):
        xgb.DMatrix(f"{path}?format=libsvm")
