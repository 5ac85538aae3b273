"""Print which OpenGL a window gets here, for `napari-ttis check`."""

if __name__ == "__main__":
    from qtpy import API_NAME
    from vispy import app, gloo

    with app.Canvas(app=API_NAME.lower(), show=False) as canvas:
        canvas.native.grabFramebuffer()  # which makes its context
        canvas.set_current()
        ask = gloo.gl.glGetParameter
        print(
            f"{ask(gloo.gl.GL_VERSION)} on {ask(gloo.gl.GL_RENDERER)}, "
            f"textures of up to {ask(gloo.gl.GL_MAX_TEXTURE_SIZE)} px"
        )
