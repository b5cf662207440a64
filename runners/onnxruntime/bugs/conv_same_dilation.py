import numpy as np
import onnx.checker
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[1, 1, 3] x, float[1, 1, 3] w) => (float[1, 1, 3] y) {
        y = Conv<auto_pad = "SAME_UPPER", dilations = [2]>(x, w)
    }
""")
feed = {"x": np.float32([[[1, 2, 3]]]), "w": np.float32([[[1, 1, 1]]])}
expected = [[[4, 2, 4]]]
onnx.checker.check_model(model, full_check=True)
try:
    got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
except Exception as error:
    print("expected", expected, "got", error)
    raise SystemExit(3) from None
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
