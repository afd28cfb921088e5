# Translated once and compiled for each level. Renaming the init function renames the module.
kernels_c = custom_target(
  input: 'kernels.pyx',
  output: 'kernels.c',
  depfile: 'kernels.c.dep',
  command: [
    meson.get_compiler('cython').cmd_array(), '-M', '-3', '@INPUT@', '-o', '@OUTPUT@',
    '-X', 'cdivision=True,cpow=True,auto_pickle=False,always_allow_keywords=True',
  ],
)

foreach level, level_args : levels
  py.extension_module(
    'kernels_' + level,
    kernels_c,
    c_args: c_args + level_args + ['-DPyInit_kernels=PyInit_kernels_' + level],
    dependencies: dependency('openmp', language: 'c'),
    install: true,
    subdir: 'fastboost/_kernels',
  )
endforeach

py.extension_module('cpu', 'cpu.pyx', install: true, subdir: 'fastboost/_kernels')
