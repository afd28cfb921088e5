"""Models as ONNX graphs. Importing any module here imports onnx, which is optional."""
