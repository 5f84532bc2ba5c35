"""What the `network` extractor needs to find, recognise and run a pretrained ONNX network."""
