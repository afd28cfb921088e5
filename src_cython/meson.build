directives = ','.join([
  'always_allow_keywords=True', 'auto_pickle=False', 'cdivision=True', 'cpow=True',
  'freethreading_compatible=True',
])
extension = {'install': true, 'subdir': 'fastboost/_kernels', 'limited_api': '3.11'}

# Translated once and compiled for each level. Renaming the init function renames the module.
kernels_c = custom_target(
  input: 'kernels.pyx',
  output: 'kernels.c',
  depfile: 'kernels.c.dep',
  command: [
    meson.get_compiler('cython').cmd_array(), '-M', '-3', '-X', directives,
    '@INPUT@', '-o', '@OUTPUT@',
  ],
)

foreach level, level_args : levels
  py.extension_module(
    'kernels_' + level,
    kernels_c,
    c_args: c_args + level_args + ['-DPyInit_kernels=PyInit_kernels_' + level],
    dependencies: openmp,
    kwargs: extension,
  )
endforeach

py.extension_module('cpu', 'cpu.pyx', cython_args: ['-X', directives], kwargs: extension)
