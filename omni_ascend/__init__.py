"""Download, build, serve and talk to MiniCPM-o 4.5 on Huawei Ascend."""
