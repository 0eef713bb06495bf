"""A ROS 2 node that publishes directions and the followed talker's audio, on standard message types.

    arecord -t raw -c 6 -r 16000 -f S16_LE | python ros2_node.py

Topics: `sources` (geometry_msgs/PoseArray; each pose's x axis points at a source), `target`
(geometry_msgs/Vector3Stamped) and `audio` (std_msgs/Int16MultiArray; mono, at the input's rate).

Auricle runs as a subprocess, so it may have another Python than ROS. This has not run on a real ROS 2.
"""

import json
import math
import socket
import subprocess
import threading
from array import array

import rclpy
from geometry_msgs.msg import Pose, PoseArray, Vector3Stamped
from rclpy.node import Node
from std_msgs.msg import Int16MultiArray

BYTES_PER_MESSAGE = 4096


def get_angles(row):
    return math.radians(row["azimuth_deg"] or 0), math.radians(row["elevation_deg"] or 0)


def build_pose(row):
    yaw, elevation = get_angles(row)
    pose = Pose()
    pose.orientation.w = math.cos(yaw / 2) * math.cos(elevation / 2)
    pose.orientation.x = math.sin(yaw / 2) * math.sin(elevation / 2)
    pose.orientation.y = -math.cos(yaw / 2) * math.sin(elevation / 2)
    pose.orientation.z = math.sin(yaw / 2) * math.cos(elevation / 2)
    return pose


class AuricleNode(Node):
    def __init__(self):
        super().__init__("auricle")
        self.frame_id = self.declare_parameter("frame_id", "microphones").value
        self.options = self.declare_parameter("options", "--array respeaker-usb4 --stdin --rate 16000").value
        self.sources = self.create_publisher(PoseArray, "sources", 10)
        self.target = self.create_publisher(Vector3Stamped, "target", 10)
        self.audio = self.create_publisher(Int16MultiArray, "audio", 10)

    def publish_frames(self, server):
        with server.accept()[0] as connection:
            for line in connection.makefile():
                frame = json.loads(line)
                poses = PoseArray(poses=[build_pose(row) for row in frame["sources"]])
                poses.header.frame_id = self.frame_id
                poses.header.stamp.sec, poses.header.stamp.nanosec = divmod(
                    int(1e9 * frame[("unix_time_s")]), 10**9
                )
                self.sources.publish(poses)
                if frame["target"]:
                    yaw, elevation = get_angles(frame["target"])
                    target = Vector3Stamped(header=poses.header)
                    target.vector.x = math.cos(yaw) * math.cos(elevation)
                    target.vector.y = math.sin(yaw) * math.cos(elevation)
                    target.vector.z = math.sin(elevation)
                    self.target.publish(target)

    def run(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            thread = threading.Thread(target=self.publish_frames, args=(server,), daemon=True)
            thread.start()
            url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
            command = ["auricle", "listen", *self.options.split(), "--send", url, "--separate", "-"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                while data := process.stdout.read(BYTES_PER_MESSAGE):
                    self.audio.publish(Int16MultiArray(data=array("h", data)))
            thread.join(1)


if __name__ == "__main__":
    rclpy.init()
    AuricleNode().run()
    rclpy.shutdown()
