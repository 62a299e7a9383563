"""The measured scores that `clgen-bench report --reference` compares with, in a folder for each benchmark."""
