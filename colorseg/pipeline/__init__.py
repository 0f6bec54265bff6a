"""One image and a model in; feature images, masks and numbers out.

Files and arrays take the same way. They differ only in their list of outputs.
"""
